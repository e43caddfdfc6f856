"""Modules that grow in one way each. Every function takes the number of repeats."""

V = "f32[64]"
M = "f32[64,64]"
PRODUCT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
SUM = "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] add(a, b) }"

SHAPES = {}


def shape(function):
    SHAPES[function.__name__] = function
    return function


def module(lines, callees=()):
    """The last line is the result."""
    return "\n".join(["HloModule m", SUM, *callees, "ENTRY e {", *lines, "}"])


def chain(n, link, type=V):
    """v0 is a parameter, and link(i) makes v{i + 1}."""
    return [f"v0 = {type} parameter(0)", *(link(i) for i in range(n))]


def results(names, type=V):
    return f"all = {tuple_of(len(names), type)} tuple({', '.join(names)})"


def tuple_of(n, type=V):
    return f"({', '.join([type] * n)})"


def filled(name, value, type=V):
    return f"{name}s = f32[] constant({value})  {name} = {type} broadcast({name}s), dimensions={{}}"


def total(n, term, type=V, term_first=False):
    """term(i) makes t{i}, and the lines add those up."""
    lines = [term(0), f"s0 = {type} copy(t0)"]
    for i in range(1, n):
        operands = f"t{i}, s{i - 1}" if term_first else f"s{i - 1}, t{i}"
        lines += [term(i), f"s{i} = {type} add({operands})"]
    return lines


def sine(i):
    return f"v{i + 1} = {V} sine(v{i})"


def loop(name, body, type=V):
    """A condition and a body, whose lines make `out` from v0. It goes round three times."""
    state = f"(s32[], {type})"
    head = f"p = {state} parameter(0)  i = s32[] get-tuple-element(p), index=0"
    test = "n = s32[] constant(3)  r = pred[] compare(i, n), direction=LT"
    rest = f"one = s32[] constant(1)  next = s32[] add(i, one)  r = {state} tuple(next, out)"
    return [
        f"{name}_test {{ {head}  {test} }}",
        f"{name}_body {{ {head}  v0 = {type} get-tuple-element(p), index=1",
        *body,
        rest + " }",
    ]


def run_loop(name, source, result, type=V):
    state = f"(s32[], {type})"
    return (
        f"{result}_0 = s32[] constant(0)  {result}_in = {state} tuple({result}_0, {source})\n"
        f"{result}_all = {state} while({result}_in), condition={name}_test, body={name}_body\n"
        f"{result} = {type} get-tuple-element({result}_all), index=1"
    )


@shape
def chain_of_arithmetic(n):
    def link(i):
        op = ("add", "multiply", "maximum")[i % 3]
        return f"{filled(f'c{i}', i + 1.5)}  v{i + 1} = {V} {op}(v{i}, c{i})"

    return module(chain(n, link))


@shape
def chain_of_sines(n):
    return module(chain(n, sine))


@shape
def chain_of_functions(n):
    ops = ("exponential", "log", "tanh", "cosine", "erf", "logistic", "tan")
    return module(chain(n, lambda i: f"v{i + 1} = {V} {ops[i * i % 13 % 7]}(v{i})"))


@shape
def chain_of_views(n):
    views = ("transpose(v{}), dimensions={{1,0}}", "reverse(v{}), dimensions={{0}}")
    return module(chain(n, lambda i: f"v{i + 1} = {M} {views[i % 2].format(i)}", M))


@shape
def chain_of_products(n):
    return module(chain(n, lambda i: f"v{i + 1} = {M} dot(v{i}, v0), {PRODUCT}", M))


@shape
def chain_of_reductions(n):
    def link(i):
        return (
            f"z{i} = f32[] constant(0)\n"
            f"s{i} = {V} reduce(v{i}, z{i}), dimensions={{1}}, to_apply=sum\n"
            f"b{i} = {M} broadcast(s{i}), dimensions={{0}}  v{i + 1} = {M} subtract(v{i}, b{i})"
        )

    return module(chain(n, link, M))


@shape
def chain_of_updates(n):
    whole = f"f32[{n}]"

    def link(i):
        return (
            f"i{i} = s32[] constant({i})\n"
            f"a{i} = f32[1] slice(v{i}), slice={{[{i // 2}:{i // 2 + 1}]}}\n"
            f"b{i} = f32[1] negate(a{i})  v{i + 1} = {whole} dynamic-update-slice(v{i}, b{i}, i{i})"
        )

    return module(chain(n, link, whole))


@shape
def chain_of_barriers(n):
    return module(chain(n, lambda i: f"b{i} = {V} opt-barrier(v{i})  v{i + 1} = {V} negate(b{i})"))


@shape
def every_value_a_result(n):
    return module([*chain(n, sine), results([f"v{i + 1}" for i in range(n)])])


@shape
def every_sum_a_result(n):
    lines = chain(n, lambda i: f"v{i + 1} = {V} add(v{i}, v0)")
    return module([*lines, results([f"v{i + 1}" for i in range(n)])])


@shape
def fan_out(n):
    lines = chain(n, lambda i: f"{filled(f'c{i}', i + 2)}  v{i + 1} = {V} multiply(v0, c{i})")
    return module([*lines, results([f"v{i + 1}" for i in range(n)])])


@shape
def fan_in(n):
    return module(total(n, lambda i: f"t{i} = {V} parameter({i})"))


@shape
def sum_of_slices(n):
    def term(i):
        return f"t{i} = {V} slice(x), slice={{[{i}:{i + 64}]}}"

    return module([f"x = f32[{n + 64}] parameter(0)", *total(n, term)])


@shape
def sum_of_pads(n):
    whole = f"f32[{64 * n}]"

    def term(i):
        padding = f"{64 * i}_{64 * (n - 1 - i)}"
        return f"p{i} = {V} parameter({i})  t{i} = {whole} pad(p{i}, zero), padding={padding}"

    return module(["zero = f32[] constant(0)", *total(n, term, whole, term_first=True)])


@shape
def concatenation(n):
    lines = [f"p{i} = {V} parameter({i})  v{i} = {V} negate(p{i})" for i in range(n)]
    parts = ", ".join(f"v{i}" for i in range(n))
    return module([*lines, f"r = f32[{64 * n}] concatenate({parts}), dimensions={{0}}"])


@shape
def long_loop_body(n):
    body = [*map(sine, range(n)), f"out = {V} copy(v{n})"]
    return module([f"x = {V} parameter(0)", run_loop("a", "x", "y")], loop("a", body))


@shape
def wide_loop_state(n):
    type = tuple_of(n)
    body = [f"a{i} = {V} get-tuple-element(v0), index={i}" for i in range(n)]
    body += [f"b{i} = {V} add(a{i}, a{(i + 1) % n})" for i in range(n)]
    body += [results([f"b{i}" for i in range(n)]), f"out = {type} copy(all)"]
    lines = [f"x = {type} parameter(0)", run_loop("a", "x", "y", type)]
    return module(lines, loop("a", body, type))


@shape
def loops_in_turn(n):
    callees = [line for i in range(n) for line in loop(f"l{i}", [f"out = {V} negate(v0)"])]
    return module(chain(n, lambda i: run_loop(f"l{i}", f"v{i}", f"v{i + 1}")), callees)


@shape
def many_branches(n):
    callees = [
        f"b{i} {{ x = {V} parameter(0)  {filled('c', i + 2)}  r = {V} multiply(x, c) }}"
        for i in range(n)
    ]
    names = ", ".join(f"b{i}" for i in range(n))
    choice = f"r = {V} conditional(i{', x' * n}), branch_computations={{{names}}}"
    return module([f"x = {V} parameter(0)  i = s32[] parameter(1)", choice], callees)


def depth(n):
    """Calls may nest only so deep."""
    return n // 10


@shape
def nested_calls(n):
    callees = [f"f0 {{ x = {V} parameter(0)  r = {V} negate(x) }}"]
    for i in range(depth(n)):
        inner = f"y = {V} call(x), to_apply=f{i}  r = {V} add(x, y)"
        callees.append(f"f{i + 1} {{ x = {V} parameter(0)  {inner} }}")
    return module([f"x = {V} parameter(0)  r = {V} call(x), to_apply=f{depth(n)}"], callees)


@shape
def nested_loops(n):
    callees = loop("l0", [f"out = {V} negate(v0)"])
    for i in range(depth(n)):
        callees += loop(f"l{i + 1}", [run_loop(f"l{i}", "v0", "y"), f"out = {V} add(v0, y)"])
    return module([f"x = {V} parameter(0)", run_loop(f"l{depth(n)}", "x", "y")], callees)


T = "tensor<64xf32>"


def stablehlo(lines, functions=()):
    """The lines make %r from %v0, and may use the predicate %p."""
    head = f"func.func @main(%v0: {T}, %p: tensor<i1>) -> {T} {{"
    return "\n".join([head, *lines, f"return %r : {T} }}", *functions])


@shape
def stablehlo_calls(n):
    functions = [
        f"func.func private @f{i}(%x: {T}) -> {T} {{\n"
        f"%c = stablehlo.constant dense<{i}.5> : {T}\n"
        f'%y = stablehlo.add %x, %c : {T} loc("model.py":{i}:1)\nreturn %y : {T} }}'
        for i in range(n)
    ]
    calls = [f"%v{i + 1} = call @f{i}(%v{i}) : ({T}) -> {T}" for i in range(n)]
    return stablehlo([*calls, f"%r = stablehlo.negate %v{n} : {T}"], functions)


@shape
def stablehlo_captures(n):
    """One branch uses every value that was made before it."""
    values = [f"%v{i + 1} = stablehlo.add %v{i}, %v0 : {T}" for i in range(n)]
    sums = [f"%s{i + 1} = stablehlo.add %s{i}, %v{i + 1} : {T}" for i in range(n)]
    taken = [f"%s0 = stablehlo.negate %v0 : {T}", *sums, f"stablehlo.return %s{n} : {T}"]
    rest = f"}}, {{ stablehlo.return %v0 : {T} }}) : (tensor<i1>) -> {T}"
    return stablehlo([*values, '%r = "stablehlo.if"(%p) ({', *taken, rest])
