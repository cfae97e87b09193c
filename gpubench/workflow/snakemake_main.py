"""`python -m snakemake`, which starts half a second sooner."""

from gpubench.base.collector import importing

with importing():
    from snakemake.cli import main

main()
