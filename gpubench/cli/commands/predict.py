"""`gpubench predict`"""

from typing import Annotated

import typer

from gpubench.cli.options import ConfigFile, Json

_SEVERAL = "Repeat it, or use commas, for several."
_DTYPES = "fp32, bf16, fp16, fp8, int8, fp4 or int4."


def command(
    model: Annotated[
        str,
        typer.Argument(
            help="A Hugging Face name, a model's folder, a config.json, or a built-in shape. "
            "Or a stored program, or a trace of torch.profiler."
        ),
    ],
    run: Annotated[
        list[str] | None,
        typer.Option(
            help="A run's name or folder. Repeat it to compare GPUs. With no run and no card, all are ranked."
        ),
    ] = None,
    card: Annotated[
        list[str] | None, typer.Option(help="A card that you have no run of, by its datasheet's name.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(help="vllm, sglang or trtllm. Default: the typical one.")
    ] = None,
    input_tokens: Annotated[int | None, typer.Option(help="The length of each request's prompt.")] = None,
    output_tokens: Annotated[int | None, typer.Option(help="The length of each request's answer.")] = None,
    batch: Annotated[list[str] | None, typer.Option(metavar="N", help=f"Default: 1,8,64. {_SEVERAL}")] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="N", help=f"Tokens attended. Default: 2048. {_SEVERAL}")
    ] = None,
    mode: Annotated[
        list[str] | None,
        typer.Option(help=f"serving, floor, eager, graph, fused or all, in detail. {_SEVERAL}"),
    ] = None,
    weights_dtype: Annotated[str | None, typer.Option(help=_DTYPES)] = None,
    kv_dtype: Annotated[str | None, typer.Option(help=_DTYPES)] = None,
    gpus: Annotated[
        int | None, typer.Option(help="Tensor parallel. Default: 1, and up to 8 in a ranking.")
    ] = None,
    expert_parallel: Annotated[
        int, typer.Option(help="Deal the experts to this many groups of those GPUs, in serving mode.")
    ] = 1,
    link_gbs: Annotated[
        float | None, typer.Option(help="GB/s from one GPU to another, if you have measured it.")
    ] = None,
    max_ms_per_token: Annotated[
        float | None, typer.Option(help="Rank cards, GPU counts and dtypes by cost, within this limit.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="RUN", help="An engine's imported results, to hold against it.")
    ] = None,
    configfile: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Predict a model's speed and cost, or a program's step, on any card, with no GPU and no weights."""
    from gpubench.api.predict import Prediction, predict
    from gpubench.report.terminal.prediction import prediction_text
    from gpubench.report.terminal.program_prediction import program_text

    prediction = predict(
        model,
        run or (),
        card=card or (),
        engine=engine,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        expert_parallel=expert_parallel,
        batch=batch or None,
        context=context or None,
        mode=mode or None,
        weights_dtype=weights_dtype,
        kv_dtype=kv_dtype,
        gpus=gpus,
        link_gbs=link_gbs,
        max_ms_per_token=max_ms_per_token,
        against=against,
        brief=not as_json,
        configfile=configfile,
    )
    if as_json:
        print(prediction.model_dump_json(indent=1))
    else:
        print(
            prediction_text(prediction, bool(mode))
            if isinstance(prediction, Prediction)
            else program_text(prediction)
        )
