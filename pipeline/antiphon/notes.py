"""Loose facts that engines and the pipeline attach to a trace."""

Notes = dict[str, str | int | float | bool]


def add_to(notes: Notes, name: str, amount: float) -> None:
    so_far = notes.get(name, 0)
    assert not isinstance(so_far, str)
    notes[name] = round(so_far + amount, 1)
