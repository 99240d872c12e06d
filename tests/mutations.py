"""Seeded damage to a file's contents."""

import re

_TOKEN = re.compile(r"\d+\.?\d*(?:[eEdD][-+]?\d+)?|\w+|\s+|.")
_NUMBERS = ["0", "-1", "0.5", "nan", "inf", "1e30", "1e300", "1e999", "1e-30", "1e-320", "4294967296", "9" * 25]
_NUMBERS += ["9" * 400, "9" * 5000]
_WORDS = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\x7f\xff\x7f", b"\0\0\x80\x7f", b"\0\0\0\x7f", b"\x01\0\0\0"]


def mutated_text(text, random):
    for _ in range(random.choice([1, 1, 2])):
        parts = (text.splitlines(keepends=True) if random.random() < 0.25 else _TOKEN.findall(text)) or [""]
        places = [n for n, part in enumerate(parts) if part.strip()] or [0]
        numbers = [n for n in places if parts[n][:1].isdigit()] or places
        one, other = random.choice(places), random.choice(places)
        match random.randrange(8):
            case 0:
                del parts[one]
            case 1:
                parts.insert(one, parts[one])
            case 2:
                parts[one], parts[other] = parts[other], parts[one]
            case 3:
                parts[one] = parts[other]
            case 4:
                del parts[one:]
            case _:
                parts[random.choice(numbers)] = random.choice(_NUMBERS)
        text = "".join(parts)
    return text


def mutated_bytes(content, random):
    """Most of it falls near the start, where headers are."""
    at = random.randrange(min(len(content), random.choice([350, 350, len(content)])))
    match random.randrange(8):
        case 0:
            return content[:at]
        case 1 | 2 | 3:
            return content[:at] + random.randbytes(1) + content[at + 1 :]
        case _:
            at -= at % 2
            return content[:at] + random.choice(_WORDS) + content[at + 4 :]
