"""Prints options.md from the declaration of the settings: python docs/make_options.py."""

from mpiqdcsg.options import spelt
from mpiqdcsg.settings.catalogue import groups

HEAD = """# Options

<!-- Made by `python docs/make_options.py > docs/options.md`. -->

`mpiqdcsg [run] [CONFIG.toml] [options]`. Each option is also a TOML key and a keyword of
`mpiqdcsg.solve`: `--c-alpha 2`, `c_alpha = 2` and `c_alpha=2` are the same. Options override the
file. A path in a file is taken from that file's folder, if it is there. Every flag has a `--no-`
form.

| exit status | meaning |
|---|---|
| 0 | the run finished, or paused and said so |
| 1 | the run failed: it diverged, saturated, missed its tolerance, or your code raised |
| 2 | bad input |"""

print(HEAD)
for title, options in groups().items():
    print(f"\n## {title[0].upper()}{title[1:]}\n\n| option | meaning |\n|---|---|")
    for name, option in options.items():
        words = option.metavar if isinstance(option.metavar, tuple) else [option.metavar or ""]
        cells = f"`{' '.join([spelt(name), *words]).strip()}`", option.help
        print("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
