"""Turning valid input into nearly valid input, which is what gets past a parser's first check."""

import copy
import json

ODD_NUMBERS = [
    0,
    1,
    -1,
    2,
    0.5,
    1.0,
    -0.0,
    101,
    4096,
    65536,
    2**18,
    2**31,
    2**32,
    2**53 - 1,
    2**53,
    2**64,
    1e308,
    10**400,
]
ODD_TEXTS = [
    *("", " ", ".", "..", "/", "a/", "/a", "a//b", "a/../b", "a\\b", "a:b", "CON", "nul.txt", "a.", "*", "%s{0}"),
    *("\0", "a\0b", "\n", "a\n", "\x1b[2J", "\u202e", "\ud800", "a\udfff", "\U0001f600", "İ", "ß", "ﬃ", "e\u0301", "²"),
    *("console", "project:", "0", "QR==", "AAAA", "00000000-0000-0000-0000-000000000000", "0" * 64),
    *(letter * count for letter in "aé\U0001f600" for count in (64, 65, 128, 255, 256, 512, 1024, 4096, 4097)),
]
# These stand for JSON text that `json.dumps` will not write.
RAW = {f"<raw {number}>": text for number, text in enumerate(["1e999", "-1e999", "9" * 5000, "NaN"])}
RAW |= {f"<array {depth}>": "[" * depth + "]" * depth for depth in (900, 1010, 5000)}
RAW |= {f"<object {depth}>": '{"a":' * depth + "0" + "}" * depth for depth in (900, 1010, 5000)}
ODD_VALUES = [None, True, False, [], {}, [[]], [None], [{}], {"": None}, *RAW, *ODD_NUMBERS, *ODD_TEXTS]
ODD_BYTES = [b"\0", b"\n", b"\r\n", b"\xff", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\xff" * 4, bytes(4), b'"', b"\\", b"["]


def dump(value):
    text = json.dumps(value)
    for stand_in, raw in RAW.items():
        text = text.replace(json.dumps(stand_in), raw)
    return text.encode()


def mutate_value(random, value):
    """A copy of a JSON value with one change, or now and then a few."""
    holder = [copy.deepcopy(value)]
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        places = list(_places(holder))
        container, key = random.choice(places)
        chance = random.random()
        if chance < 0.1 and container is not holder:
            del container[key]
        elif chance < 0.2:
            other, other_key = random.choice(places)
            container[key] = copy.deepcopy(other[other_key])
        elif chance < 0.4:
            container[key] = copy.deepcopy(random.choice(ODD_VALUES))
        else:
            container[key] = _of_the_same_type(random, container[key])
    return holder[0]


def mutate_text(random, text):
    start = random.randint(0, len(text))
    end = random.choice([start, start + 1, random.randint(start, len(text))])
    part = text[start:end]
    insert = random.choice(["", part.swapcase(), part * 2, chr(random.randrange(0x250)), random.choice(ODD_TEXTS)])
    return text[:start] + insert + text[end:]


def mutate_bytes(random, data):
    start = random.randint(0, len(data))
    end = random.choice([start, start + 1, start + 4, random.randint(start, len(data)), len(data)])
    part = data[start:end]
    flipped = bytes(byte ^ 1 << random.randrange(8) for byte in part[:4]) + part[4:]
    insert = random.choice([b"", flipped, flipped, part * 2, random.randbytes(len(part)), random.choice(ODD_BYTES)])
    return data[:start] + insert + data[end:]


def mutate_json(random, value):
    """Bytes that are mostly still JSON."""
    return mutate_bytes(random, dump(value)) if random.random() < 0.15 else dump(mutate_value(random, value))


def _places(container):
    for key in range(len(container)) if isinstance(container, list) else container:
        yield container, key
        if isinstance(container[key], list | dict):
            yield from _places(container[key])


def _of_the_same_type(random, value):
    match value:
        case bool():
            return not value
        case int() | float():
            return random.choice([value + 1, value - 1, *ODD_NUMBERS])
        case str():
            return random.choice([value.upper(), mutate_text(random, value), random.choice(ODD_TEXTS)])
        case list():
            repeats = random.choice([0, 2, 9, 17, 129, 257] if len(json.dumps(value)) < 2000 else [0])
            return random.choice([value[::-1], value[1:], json.loads(json.dumps(value * repeats))])
        case dict():
            return {**value, random.choice(ODD_TEXTS): copy.deepcopy(random.choice(ODD_VALUES))}
    return random.choice(ODD_TEXTS)


def confine(paths, folder):
    """Mutated paths that a broker will open, kept inside `folder`."""
    if not isinstance(paths, list):
        return confine([paths], folder)[0]
    return [f"{folder}/{path.replace('..', '')}" if isinstance(path, str) else path for path in paths]
