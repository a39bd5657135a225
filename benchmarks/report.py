"""Figures are printed as they come, so that a part that fails does not take the others with it."""


def heading(text):
    print(f"\n{text}", flush=True)


def figure(name, *values):
    print(f"  {name:52}{''.join(f'{value:>16}' for value in values)}", flush=True)
