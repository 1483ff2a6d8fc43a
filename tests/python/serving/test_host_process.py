"""What Cinter leaves intact of the process that it lives in: its exit, its threads, its stacks."""

import pytest
from command import python

pytestmark = pytest.mark.usefixtures("here")

CHAIN = """
        import os, threading, cinter, numpy
        builder = cinter.Builder()
        x = builder.input("x", "f32", ["n", 1])
        for width in range(2, 5):
            x = cinter.ops.softmax(x @ builder.full([width - 1, width], 1, "f32"), [-1])
        builder.output("y", x)
        program = builder.build()
        def works(model): return (model.run({"x": numpy.ones((3, 1), "f")})["y"] == 0.25).all()
"""


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_python_exits_while_daemon_threads_compile(target):
    # The C library's exit then dwells for a while, after it has dealt with Cinter's static objects.
    slow_exit = """
        import ctypes, sys
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(400_000), None)
    """
    code = """
        busy = threading.Barrier(3)
        def serve(**options):
            cinter.compile(program, cache=False, target=sys.argv[1])
            busy.wait()
            while True: cinter.compile(program, cache=False, target=sys.argv[1], **options)
        for options in {}, {"dump": lambda name, program: None}:
            threading.Thread(target=serve, kwargs=options, daemon=True).start()
        busy.wait()
        print("done")
    """
    assert python(slow_exit + CHAIN + code, target) == "done\n"


def test_running_out_of_memory_anywhere_in_compiling_is_an_error():
    code = """
        import resource
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        outcomes = set()
        for spare in range(0, 1 << 30, 14 << 20):
            used = int(open("/proc/self/statm").read().split()[0]) * 4096
            resource.setrlimit(resource.RLIMIT_AS, (used + spare, hard))
            try:
                model = cinter.compile(program, cache=False, threads=1)
            except cinter.Error as error:
                model = error.kind
            resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
            outcomes.add(model if isinstance(model, str) else str(works(model)))
            if "True" in outcomes: break
        print(*sorted(outcomes))
    """
    assert python(CHAIN + code) == "True resources\n"


def test_a_thread_with_a_small_stack_compiles_and_runs_its_own_passes():
    code = """
        import small_models
        def note(given):
            print(threading.current_thread().name)
            return given
        def serve():
            print(works(cinter.compile(program, passes=[cinter.GraphPass("note", note)])))
            cinter.load(path, cache=False).run(small_models.rows(5))
            try: cinter.parse("%y = fusion({" * 40)
            except cinter.Error as error: print(error.kind)
            print("define" in cinter.load(path).explain("llvm"))
        path = small_models.layer()
        threading.stack_size(32 << 10)
        threading.Thread(target=serve, name="small").start()
    """
    assert python(CHAIN + code) == "small\nTrue\nbad_input\nTrue\n"


def test_the_threads_of_a_model_end_with_it():
    code = """
        import small_models, time
        def await_threads(count):
            # The kernel lists a thread for a moment after it has been joined.
            for _ in range(5000):
                if len(os.listdir("/proc/self/task")) == alone + count: return
                time.sleep(0.001)
            raise AssertionError(count)
        def used(threads):
            model = cinter.load(small_models.layer(), threads=threads, cache=False)
            model.run(small_models.rows(2000))
            return model
        alone = len(os.listdir("/proc/self/task"))
        cinter.explain(program, "asm")
        await_threads(0)
        few, many = used(2), used(6)
        await_threads(5)
        del many
        few.run(small_models.rows(2000))
        await_threads(1)
        del few
        await_threads(0)
        print("ended")
    """
    assert python(CHAIN + code) == "ended\n"
