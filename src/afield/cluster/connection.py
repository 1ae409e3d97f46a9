"""Finding a cluster, or starting one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, LocalCluster, default_client

from afield.errors import InputError
from afield.messages import note

SECONDS_TO_CONNECT = 10


@contextmanager
def connected(scheduler: Any) -> Iterator[Client]:
    """A client of this scheduler; else the active client; else a local cluster's. What is opened here is closed."""
    if scheduler is None:
        with suppress(ValueError):
            scheduler = default_client()
    if isinstance(scheduler, Client):
        yield _checked_client(scheduler)
    elif scheduler is None:
        with _local_cluster() as cluster, Client(cluster, set_as_default=False) as client:
            yield client
    else:
        with _connect(scheduler) as client:
            yield _checked_client(client)


def _local_cluster() -> LocalCluster:
    """Threads, as new processes would run a script with no `__main__` guard again. Arrow and BLAS free the GIL."""
    return LocalCluster(
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # the scheduler always serves HTTP, and by default on a fixed port
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,  # the worker would count the caller's memory as its own, and pause for good
        silence_logs=logging.CRITICAL,  # a task's error is raised in the caller
    )


def _connect(scheduler: Any) -> Client:
    try:
        return Client(scheduler, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r}: {error}. Give the address that `dask scheduler` "
            "prints, such as tcp://127.0.0.1:8786, or leave --scheduler out to work on this machine."
        ) from error


def _checked_client(client: Client) -> Client:
    if client.status != "running":
        raise InputError(f"The Dask client is {client.status}. Give one that is running, or a scheduler's address.")
    if not client.nthreads():
        note("The Dask cluster has no workers yet. The fit will wait for one.")
    return client
