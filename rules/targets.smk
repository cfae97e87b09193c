rule report:
    """Measure what this device lacks, analyse every run, and compare them."""
    default_target: True
    input:
        flow.all_markers,
        flow.derived,
        "results/comparison.json",
        "results/report.html",
    log:
        "work/logs/headline.log",
    localrule: True
    conda:
        "../environment.yml"
    params:
        command=flow.analysis_script("headline"),
        runs=flow.run_folders,
    shell:
        "exec {params.command:q} {params.runs:q} 2> {log:q}"


# The same, and Nsight Compute's counters too.
use rule report as evidence with:
    default_target: False


# The same from stored raw files alone: no measuring, and no torch.
use rule report as figures with:
    default_target: False


# `use rule` does not pass `localrule` on.
localrules:
    evidence,
    figures,
