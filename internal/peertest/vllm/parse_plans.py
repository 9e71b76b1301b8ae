"""Reads lists of "vllm serve" arguments as JSON, and prints what vLLM's parser makes of each.

Its own argument is the "vllm" program whose stand-in platform it should take on.
"""

import argparse
import contextlib
import io
import json
import runpy
import sys

with contextlib.redirect_stdout(sys.stderr):
    runpy.run_path(sys.argv[1])
    from vllm.entrypoints.cli import serve

    parser = serve.make_arg_parser(serve.FlexibleArgumentParser())
    verdicts = []
    for words in json.load(sys.stdin):
        with contextlib.redirect_stderr(io.StringIO()) as complaint:
            try:
                args = parser.parse_args(words)
                serve.validate_parsed_serve_args(args)
            except (SystemExit, Exception) as error:
                verdicts.append({"Error": f"{error!r} {complaint.getvalue()[-300:]}"})
                continue
        verdicts.append({
            "Model": (args.served_model_name or [args.model_tag])[0],
            "Ranks": args.tensor_parallel_size * args.pipeline_parallel_size * args.data_parallel_size,
            "Context": args.max_model_len,
            "Share": args.gpu_memory_utilization,
            "Connector": args.kv_transfer_config and args.kv_transfer_config.kv_connector,
        })

# No plan has a flag that is left out of the help altogether.
options = sorted(name for name, action in parser._option_string_actions.items() if action.help != argparse.SUPPRESS)
json.dump({"Verdicts": verdicts, "Options": options}, sys.stdout)
