# What is made from all runs together. The stamp holds their settings, and changes with the list of runs.
# It also names the programs under results/programs/, and changes with them.


rule compare:
    """Every run against the first."""
    input:
        flow.report_stamp,
        flow.of_each_run("report.json"),
    output:
        report(
            "results/comparison.json",
            caption="captions/comparison.rst",
            category="All runs",
        ),
    log:
        "work/logs/compare.log",
    localrule: True
    params:
        script=flow.script("compare"),
    shell:
        JOB


rule html:
    """The report as one offline page."""
    input:
        flow.report_stamp,
        "results/comparison.json",
        flow.of_each_run("report.json", "evidence/index.json"),
    output:
        report(
            "results/report.html",
            caption="captions/page.rst",
            category="All runs",
        ),
    log:
        "work/logs/html.log",
    localrule: True
    threads: flow.page_threads
    params:
        script=flow.script("html"),
    shell:
        JOB


rule paper_kit:
    """Figures, tables and macros for LaTeX."""
    input:
        flow.report_stamp,
        flow.of_each_run("report.json"),
    output:
        "results/paper/macros.tex",
        report(
            directory("work/paper/figures"),
            patterns=["{figure}_page.png"],
            caption="captions/figure.rst",
            category="Paper",
            labels={"figure": "{figure}"},
        ),
        touch("results/paper/tables/.made"),
        touch("results/paper/figures/.made"),
    log:
        "work/logs/paper_kit.log",
    localrule: True
    params:
        script=flow.script("paper_kit"),
    shell:
        JOB
