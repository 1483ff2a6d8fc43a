"""Text generation: a thin layer over a session of one compiled step.

Every model becomes a program of the same form, a *step*. It takes `tokens`, of [1, length], and
the caches `past_0`, `past_1`, ..., each of [1, heads, past, size]. It gives the last token's
`logits`, and the caches `present_0`, `present_1`, ...

An encoder-decoder has a second program, which takes a `source` and gives `encoded_0`, `encoded_1`,
...: the encoder's states, and then the keys and values of each cross-attention. Its step takes
those too.
"""
