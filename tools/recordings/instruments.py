"""Files from measuring systems: NI's TDMS, Universal File Format 58, and ASAM MDF."""

import gc
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gearwarden.models.arrays import Floats
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import dates
from gearwarden.tools.recordings.axes import is_time, seconds_in
from gearwarden.tools.recordings.contents import (
    Column,
    Contents,
    DamagedRecording,
    as_numbers,
    reading,
    require_small,
    side_by_side,
    spectrum_error,
)
from gearwarden.tools.recordings.labels import clean_unit, rate_among, split_label

_TDMS, _UFF, _MDF = "a TDMS file", "a universal file", "an MDF file"
_UFF_GENERAL, _UFF_TIME_RESPONSE = 0, 1
_UFF_NOT_TIME = (18, 19, 20)  # along frequency, rpm or order
_MDF_SYNC_TIME = 1
_TDMS_UNIT_KEYS = ("unit_string", "NI_UnitDescription", "unit", "Unit")


def open_tdms(path: Path, settings: RecordingSettings) -> Contents:
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level(logging.ERROR)
    columns: list[Column] = []
    keys = []
    has_spectrum = False
    # Given a name, npTDMS would trust an index file beside it, which may be out of date.
    with reading(path, _TDMS), path.open("rb") as stream, TdmsFile.open(stream) as file:
        if file.file_status.incomplete_final_segment:
            raise DamagedRecording(f"{path}: cut short in its last segment")
        for group in file.groups():
            first = len(columns)
            for channel in group.channels():
                axis = str([channel.properties.get(key) for key in ("wf_xname", "wf_xunit_string")])
                if "freq" in axis.lower() or "hz" in axis.lower():
                    has_spectrum = True
                elif len(channel) and channel.dtype.kind in "fiubM":
                    columns.append(_tdms_column(file, group, channel))
                    keys.append((group.name, channel.name))
            in_group = range(first, len(columns))
            clock = next(
                (i for i in in_group if is_time(columns[i]) or columns[i].kind == "date"), None
            )
            for i in in_group if clock is not None else ():
                # Writers that are given no interval store 1 s, so real stamps count for more.
                rate = None if columns[i].sample_rate == 1 else columns[i].sample_rate
                columns[i] = replace(columns[i], time_column=clock, sample_rate=rate)
    if not columns:
        if has_spectrum:
            raise spectrum_error(path, "it runs along frequency")
        raise DamagedRecording(f"{path}: holds no samples")

    def read(positions: Sequence[int]) -> Iterator[Floats]:
        with reading(path, _TDMS), path.open("rb") as stream, TdmsFile.open(stream) as file:
            yield from side_by_side([file[keys[i][0]][keys[i][1]] for i in positions], _TDMS, path)

    return Contents(path, "TDMS", columns, read)


def _tdms_column(file: Any, group: Any, channel: Any) -> Column:
    properties = {**file.properties, **group.properties, **channel.properties}
    name, unit = split_label(channel.name)
    stated = clean_unit(next(filter(None, map(properties.get, _TDMS_UNIT_KEYS)), None))
    interval = float(properties.get("wf_increment") or 0)
    interval *= seconds_in(clean_unit(properties.get("wf_xunit_string"))) or 1
    start = properties.get("wf_start_time")
    seconds = float(as_numbers(start)) if isinstance(start, np.datetime64) else 0.0
    return Column(
        channel.name if stated else name,
        stated or unit,
        "date" if channel.dtype.kind == "M" else "number",
        f"{group.name}/{channel.name}",
        len(channel),
        1 / interval if interval > 0 else rate_among(properties),
        rate_doubt=1e-9,
        start_time=seconds if seconds >= dates.FIRST_TIME else None,
    )


def open_uff(path: Path, settings: RecordingSettings) -> Contents:
    import pyuff

    columns: list[Column] = []
    series = []
    with reading(path, _UFF):
        require_small(path, path.stat().st_size)
        file = pyuff.UFF(str(path))
        functions = [file.read_sets(int(i)) for i in np.flatnonzero(file.get_set_types() == 58)]
        if not functions:
            raise DamagedRecording(f"{path}: holds no complete data set 58")
        for function in filter(_is_time_signal, functions):
            if len(function["data"]) < function["num_pts"]:
                raise DamagedRecording(f"{path}: cut short in {function['id1']!r}")
            column = _uff_column(function)
            if not function["abscissa_spacing"]:
                column = replace(column, time_column=len(columns))
                unit = clean_unit(function["abscissa_axis_units_lab"]) or "s"
                columns.append(Column("time", unit, samples=column.samples))
                series.append(function["x"][: column.samples])
            columns.append(column)
            series.append(function["data"][: column.samples])
    if not columns:
        raise spectrum_error(path, f"{functions[0]['id1']!r} is no function of time")
    return Contents(
        path, "UFF58", columns, lambda chosen: side_by_side([series[i] for i in chosen], _UFF, path)
    )


def _is_time_signal(function: dict[str, Any]) -> bool:
    return (
        function["func_type"] in (_UFF_GENERAL, _UFF_TIME_RESPONSE)
        and function["abscissa_spec_data_type"] not in _UFF_NOT_TIME
        and "hz" not in function["abscissa_axis_units_lab"].lower()
        and not np.iscomplexobj(function["data"])
    )


def _uff_column(function: dict[str, Any]) -> Column:
    title, entity = (function[key].strip() for key in ("id1", "rsp_ent_name"))
    title = entity if title in ("", "NONE") else title
    name = None if title in ("", "NONE") else title.partition(" : ")[0]
    interval = function["abscissa_inc"] if function["abscissa_spacing"] else 0
    interval *= 1e-3 if function["abscissa_axis_units_lab"].strip() == "ms" else 1
    start = None
    with suppress(ValueError):
        start = dates.parse_date(function["id3"], day_first=True)
    return Column(
        name,
        clean_unit(function["ordinate_axis_units_lab"]),
        label=name and title,
        samples=int(function["num_pts"]),
        sample_rate=1 / interval if interval > 0 else None,
        rate_doubt=5e-6,  # the interval has six digits
        start_time=start,
    )


@dataclass(frozen=True)
class _MdfChannel:
    file: Any
    group: int
    index: int | None  # None for the group's time stamps

    def __len__(self) -> int:
        return int(self.file.groups[self.group].channel_group.cycles_nr)

    def __getitem__(self, rows: slice) -> Any:
        span = {"record_offset": rows.start, "record_count": rows.stop - rows.start}
        if self.index is None:
            return self.file.get_master(self.group, **span)
        values, invalid = self.file.get(
            group=self.group,
            index=self.index,
            samples_only=True,
            ignore_invalidation_bits=True,
            **span,
        )
        if invalid is None or values.dtype.kind not in "fiub":
            return values
        return np.where(invalid, np.nan, values)


def _mdf(path: Path) -> Any:
    from asammdf import MDF

    logging.getLogger("asammdf").disabled = True
    # After a failure, asammdf's half-built object prints a traceback as it is collected.
    usual_hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        try:
            return MDF(path)
        except Exception as error:
            cause = str(error)
        gc.collect()
        raise ValueError(cause)
    finally:
        sys.unraisablehook = usual_hook


def open_mdf(path: Path, settings: RecordingSettings) -> Contents:
    columns: list[Column] = []
    keys: list[tuple[int, int | None]] = []
    with reading(path, _MDF), _mdf(path) as file:
        start = dates.unix_time(file.header.start_time)
        for number, group in enumerate(file.groups):
            master, count = file.masters_db.get(number), group.channel_group.cycles_nr
            if master is None or not count:
                continue
            if getattr(group.channels[master], "sync_type", _MDF_SYNC_TIME) != _MDF_SYNC_TIME:
                continue
            clock = len(columns)
            # Stamps count from the file's start, and need not begin at nought.
            began = start and start + float(_MdfChannel(file, number, None)[0:1][0])
            columns.append(Column("time", "s", label=f"{number + 1}/time", samples=count))
            keys.append((number, None))
            for index, channel in enumerate(group.channels):
                sample = _MdfChannel(file, number, index)[0:1]
                if index != master and sample.ndim == 1 and sample.dtype.kind in "fiub":
                    unit = clean_unit(file.get_channel_unit(group=number, index=index))
                    label = f"{number + 1}/{channel.name}"
                    column = Column(channel.name, unit, label=label, samples=count)
                    columns.append(replace(column, start_time=began, time_column=clock))
                    keys.append((number, index))
    if not columns:
        raise InputError(f"{path}: holds no signal that runs along time")

    def read(positions: Sequence[int]) -> Iterator[Floats]:
        with reading(path, _MDF), _mdf(path) as file:
            yield from side_by_side([_MdfChannel(file, *keys[i]) for i in positions], _MDF, path)

    return Contents(path, "MDF", columns, read)
