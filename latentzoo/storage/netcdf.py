"""The saved file: one NetCDF file with a format version, a JSON description and arrays."""

import hashlib
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator

import latentzoo
from latentzoo.atomic import atomic_path
from latentzoo.errors import InputError
from latentzoo.storage.codec import Arrays, decode, encode
from latentzoo.storage.foreign import UntrustedError, read_trusted
from latentzoo.storage.migrations import builder

FORMAT_VERSION = 3


def save(model: Any, path: str | os.PathLike[str], trusted: Iterable[Any] = ()) -> None:
    """Write `model` to `path`, replacing an earlier file only once the new one is whole."""
    arrays: Arrays = {}
    description = json.dumps(encode(model, arrays, read_trusted(trusted)), allow_nan=False).encode()
    arrays["description"] = np.frombuffer(description, np.uint8)
    # In memory, since a failed write inside HDF5 kills Python. xarray would ask a Dask cluster for a lock.
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        file.attrs.update(
            format="latentzoo",
            format_version=FORMAT_VERSION,
            latentzoo_version=latentzoo.__version__,
            model=type(model).__name__,
            sha256=_checksum(arrays),
        )
        for name, array in arrays.items():
            file.dimensions[f"{name}_item"] = len(array)
            file.create_variable(name, (f"{name}_item",), data=array)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.getvalue())


def load(path: str | os.PathLike[str], *, trusted: Iterable[Any] = ()) -> Any:
    """Open a model that `save` wrote. No code from the file is run.

    Args:
        path: The file.
        trusted: The classes and functions that `save` was told to trust, or their full names. The file can
            import and call these with any arguments, so list them only for a file whose source you trust.

    Raises:
        InputError: If the file is absent, damaged, not a latentzoo model, or from a later release; or if it
            needs code that is not trusted.
    """
    path, names = Path(path).expanduser(), read_trusted(trusted)
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with h5py.File(path) as file:  # h5netcdf would print a traceback if it were the one to fail here
            file.attrs.get("format")
        with xr.open_dataset(path, engine="h5netcdf", decode_cf=False, phony_dims="sort") as dataset:
            attributes = dict(dataset.attrs)
            ours = attributes.get("format") == "latentzoo"
            arrays = {str(name): array.to_numpy() for name, array in dataset.items()} if ours else {}
    except Exception:
        raise InputError(f"{path} is not a latentzoo model, or is damaged: it is not whole NetCDF.") from None
    if not ours:
        raise InputError(f"{path} is not a latentzoo model. Give a file written by save() or latentzoo fit.")
    version = attributes.get("format_version")
    if isinstance(version, int | np.integer) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this latentzoo reads up to {FORMAT_VERSION}. "
            "Upgrade latentzoo."
        )
    if attributes.get("sha256") != _checksum(arrays):
        raise InputError(f"{path} is damaged: its contents do not match its checksum.")
    _import_storable_classes()
    try:
        description = json.loads(arrays["description"].tobytes())
        model = decode(description, arrays, builder(attributes["format_version"]), names)
    except Warning:
        raise  # the caller has made warnings errors
    except UntrustedError as error:
        raise InputError(f"{path} was not opened: {error}") from None
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged or from a later release: {cause}") from None
    if not isinstance(model, BaseEstimator):
        raise InputError(f"{path} is damaged: it holds no model.")
    return model


def _checksum(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()


def _import_storable_classes() -> None:
    """Classes enrol on import, and the package imports lazily."""
    for name in latentzoo.__all__:  # type: ignore[attr-defined]
        if name[0].isupper():
            getattr(latentzoo, name)
