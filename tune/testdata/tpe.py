"""Proposes settings with Optuna's TPE: it writes a line of flags, and reads the rate that they gave."""

import json
import sys

import optuna

optuna.logging.set_verbosity(optuna.logging.ERROR)
seed, knobs = int(sys.argv[1]), json.loads(sys.argv[2])
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
while True:
    trial = study.ask()
    print(*(f"{flag}={values[trial.suggest_int(flag, 0, len(values) - 1)]}" for flag, values in knobs.items()), flush=True)
    rate = sys.stdin.readline()
    if not rate:
        break
    study.tell(trial, float(rate))
