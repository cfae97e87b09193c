rule compare:
    """Every run against the first."""
    input:
        flow.run_reports,
        "work/report.stamp",
    output:
        report(
            "results/comparison.json",
            caption="captions/comparison.rst",
            category="All runs",
        ),
    log:
        "work/logs/compare.log",
    localrule: True
    conda:
        "../environment.yml"
    params:
        command=flow.analysis_script("compare"),
        runs=flow.run_folders,
    shell:
        "exec {params.command:q} {params.runs:q} 2> {log:q}"


rule html:
    """The report as one offline page."""
    input:
        flow.run_reports,
        "results/comparison.json",
        "work/report.stamp",
    output:
        report(
            "results/report.html",
            caption="captions/page.rst",
            category="All runs",
        ),
    log:
        "work/logs/html.log",
    localrule: True
    conda:
        "../environment.yml"
    params:
        command=flow.analysis_script("report"),
        runs=flow.run_folders,
    shell:
        "exec {params.command:q} {params.runs:q} 2> {log:q}"
