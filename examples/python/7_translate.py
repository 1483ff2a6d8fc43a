"""Translate with T5: an encoder that runs once, and a decoder that keeps its cache in a session."""

import cinter

translator = cinter.Generator("google-t5/t5-small")
german = translator.generate("translate English to German: The house is wonderful.")
print(german)
assert german == "Das Haus ist wunderbar."

# The encoder also gives the keys and values of each cross-attention, so no step computes them.
print([each.name for each in translator.model.inputs if each.name.startswith("encoded")])

# The same by hand, which is how to score an answer or to search in some other way.
translator.encode([13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5, 1])
tokens = [0]  # T5's decoder starts from its padding token, and ends at 1.
while tokens[-1] != 1:
    tokens.append(int(translator.logits(tokens[-1:]).argmax()))
assert tokens == [0, 644, 4598, 229, 19250, 5, 1]
