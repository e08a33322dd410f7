"""The fields of an accelerator and of a cluster that a team can set, and the values that each takes."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from core.errors import InputError, closest, require_count, require_positive
from core.spec.limits import MAX_DEVICES
from ingest.hardware_table import PEAK_COLUMNS

MAX_NAME_LENGTH = 80
_MAX_TEXT_LENGTH = 4000
_NAMES = ("id", "name", "cluster")


class Field(NamedTuple):
    label: str
    kind: type = str
    unit: str = ""
    usual: tuple[float, float] | None = None
    """Outside this range a figure is more likely in another unit than real. A judgement, with room for new parts."""
    headers: str = ""
    """Other names that people give the column, with commas between them."""
    help: str = ""

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


def _peak(dtype: str) -> Field:
    unit = "TOP/s" if dtype == "int8" else "TFLOP/s"
    usual = (0.5, 1000) if dtype == "fp32" else (10, 60_000)
    return Field(dtype, float, unit, usual, f"{dtype} peak", "Dense, without sparsity. Empty is unsupported.")


_NETWORK = Field("Network", float, "Gb/s", (10, 3200), "nic", "Between nodes, per device and direction")
_LINK = Field("In-node link", float, "GB/s", (8, 4000), "scale up gbs", "Per device, in one direction")
_PRICE = Field("Price", float, "$/hour", (0.02, 25), "usd, hourly price, price per hour", "For one device")
_NODE = {
    "host_memory_gib": Field("Node's RAM", float, "GiB", (4, 32_768), "ram, host memory", "Its devices share it"),
    "host_cores": Field("Node's cores", int, usual=(2, 1024), headers="cores, cpu cores", help="Physical ones"),
    "disk_tb": Field("Node's disks", float, "TB", (0.1, 1000), "local disk, nvme", "All its local NVMe drives"),
    "disk_gbs": Field("Disk speed", float, "GB/s", (0.1, 500), help="Of those together, reading or writing"),
}

HARDWARE_FIELDS = {
    "vendor": Field("Vendor", headers="manufacturer"),
    "name": Field("Name"),
    "architecture": Field("Architecture"),
    "devices": Field("Devices in the package", int, usual=(1, 8), help="That software sees. They share the figures."),
    "memory_gb": Field("Memory", float, "GB", (2, 2048), "vram, hbm"),
    "usable_memory_mib": Field("Usable memory", float, "MiB", (2048, 2**21), help="The total that the driver prints"),
    "mem_bw_gbs": Field("Bandwidth", float, "GB/s", (40, 50_000), "memory bandwidth"),
    **{column: _peak(dtype) for dtype, column in PEAK_COLUMNS.items()},
    "scale_up_link": Field(
        "Link type", help='Such as NVLink 4 or PCIe Gen5. "mesh", "2D torus" or "3D torus" in it sets the topology.'
    ),
    "scale_up_gbs_per_dir": _LINK,
    "scale_up_p2p_gbs": Field("Pair link", float, "GB/s", (8, 4000), help="Between two devices, in one direction"),
    "scale_up_domain": Field("Devices on the link", int, headers="devices per node", help="1 is PCIe only"),
    "devices_per_host": Field("Devices per server", int, help="Where the link joins several servers: 4 on a GB200"),
    "paired_gbs": Field("Bridge", float, "GB/s", (8, 4000), help="A faster link that joins devices in pairs"),
    "nic_gbps": _NETWORK,
    "host_link_gbs": Field("Host link", float, "GB/s", (4, 2000)),
    **_NODE,
    "memory_kind": Field("Memory kind", help='"unified" where the accelerator and the CPU share one memory'),
    "tdp_w": Field("Power", float, "W", (20, 4000), "tdp"),
    "achievable_bf16_tflops": Field("Best measured bf16", float, "TFLOP/s", (5, 60_000)),
    "achievable_fp8_tflops": Field("Best measured fp8", float, "TFLOP/s", (5, 60_000)),
    "usd_per_hour": _PRICE,
    "price_date": Field("Price date"),
    "price_source": Field("Price source"),
    "peak_unknown": Field("Supported, peak unknown", help="Types with spaces between them, such as fp8 int8"),
    "inferred": Field("Inferred fields"),
    "aliases": Field("Aliases", help="Other names for commands and links, with spaces between them"),
    "source": Field("Source"),
}
CLUSTER_FIELDS = {
    "accelerator": Field("Accelerator", headers="gpu, hardware, gpu type"),
    "cluster_devices": Field("Devices", int, headers="count, gpus, device count", help="In the whole cluster"),
    "devices_per_node": Field("Devices per node", int, headers="gpus per node", help="In one server"),
    "scale_up_domain": Field(
        "Devices on the link", int, headers="nvlink domain", help="If that is not one server: 72 in an NVL72 rack"
    ),
    "nic_gbps": _NETWORK,
    "scale_up_gbs_per_dir": _LINK,
    "usd_per_hour": _PRICE,
    **_NODE,
    "storage_tb": Field("Storage", float, "TB", (0.1, 10**6), help="Shared by the cluster, for checkpoints and data"),
    "storage_read_gbs": Field("Storage reads", float, "GB/s", (0.1, 20_000), help="All nodes together"),
    "storage_write_gbs": Field("Storage writes", float, "GB/s", (0.1, 20_000), help="All nodes together"),
}


class Entry(NamedTuple):
    """What someone asks to set on one accelerator or cluster. None clears a field."""

    kind: str
    name: str
    values: dict[str, Any]
    place: str = ""
    """Where it was written, to start a message with."""


FIELDS = {"accelerator": HARDWARE_FIELDS, "cluster": CLUSTER_FIELDS}


def field_named(fields: Mapping[str, Field], name: str) -> Field:
    if name not in fields:
        raise InputError(f"There is no field {name!r}. Choose from {', '.join(closest(name, fields) or fields)}.")
    return fields[name]


def checked(fields: Mapping[str, Field], name: str, value: Any) -> Any:
    """The value as it is stored."""
    field = field_named(fields, name)
    if value is None:
        return None
    if field.kind is str:
        text = checked_text(name, value)
        if name == "peak_unknown" and set((text := text.lower().replace(",", " ")).split()) - PEAK_COLUMNS.keys():
            raise InputError(f"peak_unknown takes any of {' '.join(PEAK_COLUMNS)}, not {value!r}.")
        if name == "memory_kind" and (text := text.lower()) not in ("", "unified"):
            raise InputError(f'memory_kind is "unified" or empty, not {value!r}.')
        return text or None
    if field.kind is int:
        require_count(name, value, most=MAX_DEVICES)
        return value
    if value == 0:
        raise InputError(f'{name} cannot be 0. Leave it empty, or write "none" to clear it.')
    require_positive(name, value, most=1e16)
    if value < 1e-6:
        raise InputError(f"{name} is {value}, too small to be in {field.unit}.")
    return float(value)


def checked_text(name: str, value: Any) -> str:
    most = MAX_NAME_LENGTH if name in _NAMES else _MAX_TEXT_LENGTH
    if not isinstance(value, str) or len(value) > most or re.search(r"[\x00-\x08\x0e-\x1f\ud800-\udfff]", value):
        raise InputError(f"{name} must be text of at most {most:,} printable characters.")
    return " ".join(value.split())
