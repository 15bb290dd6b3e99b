"""Whatever a released Evergraph offered is still there, and takes the calls that it took."""

from v1.surface import arguments_of, find, recorded


def _takes_the_same_calls(old, new):
    def names(arguments):
        return [each.strip(".=") for each in arguments if "*" not in each]

    def by_position(arguments):
        return names(each for each in arguments if each[0] != ".")

    def required(arguments):
        return set(names(each for each in arguments if each[-1] != "="))

    in_order = all(a == b for a, b in zip(by_position(old), by_position(new)))
    enough = "*" in new or len(by_position(new)) >= len(by_position(old))
    named = "**" in new or set(names(old)) <= set(names(new))
    return in_order and enough and named and ("*" in old or required(new) <= required(old))


def test_every_released_name_is_found_with_its_arguments():
    lost = []
    for name, old in recorded().items():
        try:
            new = arguments_of(find(name))
        except AttributeError:
            lost.append(name)
            continue
        if old and not _takes_the_same_calls(old, new):
            lost.append(f"{name}: took {old}, takes {new}")
    assert not lost
