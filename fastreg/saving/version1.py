"""Version 1 held each object's attributes under their Python names. This rewrites its tree as that of version 2."""

from typing import Any

_RECORDS = "BFGS Census Column ColumnStats Factor Gaussian GradientDescent LBFGS Layout Learner Moments Result Wald"
_RENAMED = {"_columns": "layout", "_sklearn_output_config": "output"}  # the others lose their underscore


def upgraded(value: Any) -> Any:
    match value:
        case list():
            return [upgraded(item) if isinstance(item, list | dict) else item for item in value]
        case {"class": name, "fields": dict(fields)} if name in _RECORDS.split():
            return {"record": name, "fields": {key.lstrip("_"): upgraded(item) for key, item in fields.items()}}
        case {"class": name, "fields": dict(fields)}:
            parts: dict[str, dict[str, Any]] = {"params": {}, "fitted": {}, "state": {}}
            for key, item in fields.items():
                if key.startswith("_"):
                    parts["state"][_RENAMED.get(key, key[1:])] = upgraded(item)
                else:
                    parts["fitted" if key.endswith("_") else "params"][key] = upgraded(item)
            parts["state"].pop("fitted", None)
            return {"estimator": name, **parts}
        case dict():
            return {key: upgraded(item) for key, item in value.items()}
    return value
