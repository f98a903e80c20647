"""Writes two channels, "a" and "b" in m/s², in each format that can name them."""

import numpy as np

UNIT = "m/s^2"


def _table(x, rate):
    return {"time (s)": np.arange(len(x)) / rate, f"a ({UNIT})": x[:, 0], f"b ({UNIT})": x[:, 1]}


def csv(path, x, rate):
    table = _table(x, rate)
    rows = np.column_stack(list(table.values()))
    np.savetxt(path, rows, "%.8f,%.4f,%.4f", header=",".join(table), comments="")


def wav(path, x, rate):
    from gearwarden.agent.protocol.waveform_file import WaveformWriter

    with WaveformWriter(path, "ab", [UNIT] * 2, rate, None) as writer:
        writer.write(x)


def xlsx(path, x, rate):
    import openpyxl

    table, book = _table(x, rate), openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [list(table), *np.column_stack(list(table.values())).tolist()]:
        sheet.append(row)
    book.save(path)


def parquet(path, x, rate):
    import pyarrow.parquet

    table = _table(x, rate)
    stamps = np.datetime64("2026-01-05", "ns") + (table.pop("time (s)") * 1e9).astype("m8[ns]")
    pyarrow.parquet.write_table(pyarrow.table({"when": stamps, **table}), path)


def npy(path, x, rate):
    table = _table(x, rate)
    np.save(path, np.rec.fromarrays(list(table.values()), names=list(table)))


def mat5(path, x, rate):
    from scipy.io import savemat

    sensors = {"a": x[:, 0], "b": x[:, 1], "unit": UNIT}
    savemat(path, {"run": {"Fs": rate, "sensors": sensors, "notes": "none"}})


def mat73(path, x, rate):
    import h5py

    with h5py.File(path, "w", userblock_size=512) as file:
        run = file.create_group("run")
        values = {"a": x.T[:1], "b": x.T[1:], "t": np.arange(len(x))[None] / rate}
        for name, value in values.items():
            run.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_("double")
        letters = np.array([[ord(letter)] for letter in UNIT], np.uint16)
        run.create_dataset("units", data=letters).attrs["MATLAB_class"] = np.bytes_("char")


def tdms(path, x, rate):
    from nptdms import ChannelObject, TdmsWriter

    properties = {"wf_increment": 1 / rate, "unit_string": UNIT}
    with TdmsWriter(path) as writer:
        for part in np.array_split(x, 3):
            columns = zip("ab", part.T, strict=True)
            writer.write_segment([ChannelObject("rig", n, c, properties) for n, c in columns])


def uff(path, x, rate):
    import pyuff

    common = {"type": 58, "func_type": 1, "rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1}
    common |= {"abscissa_spacing": 1, "abscissa_spec_data_type": 17, "ordinate_spec_data_type": 12}
    common |= {"orddenom_spec_data_type": 0, "ordinate_axis_units_lab": UNIT, "binary": 0}
    times = np.arange(len(x)) / rate
    sets = [common | {"id1": n, "data": c, "x": times} for n, c in zip("ab", x.T, strict=True)]
    pyuff.UFF(str(path)).write_sets(sets, mode="overwrite")


def mdf(path, x, rate):
    from asammdf import MDF, Signal

    times = np.arange(len(x)) / rate
    with MDF(version="4.10") as file:
        file.append([Signal(np.arange(5.0), np.arange(5.0), name="oil")])
        file.append([Signal(c, times, UNIT, n) for n, c in zip("ab", x.T, strict=True)])
        file.save(path)


def lvm(path, x, rate):
    """Two segments that follow on, with the interval rounded as LabVIEW rounds it."""
    lines = ["LabVIEW Measurement\t", "Separator\tTab", "X_Columns\tNo", "***End_of_Header***\t"]
    half = len(x) // 2
    for start, part in ((0, x[:half]), (half / rate, x[half:])):
        header = {"Samples": len(part), "Y_Unit_Label": "m/s²", "X0": start}
        header["Delta_X"] = f"{1 / rate:.6E}"
        lines += ["\t", "Channels\t2\t\t", *(f"{k}\t{v}\t{v}\t" for k, v in header.items())]
        lines += ["***End_of_Header***\t\t\t", "X_Value\ta\tb\tComment"]
        lines += [f"\t{a}\t{b}" for a, b in part.tolist()]
    path.write_text("\n".join(lines) + "\n", "cp1252")


WRITERS = {
    "x.csv": csv,
    "x.wav": wav,
    "x.xlsx": xlsx,
    "x.parquet": parquet,
    "x.npy": npy,
    "v5.mat": mat5,
    "v73.mat": mat73,
    "x.tdms": tdms,
    "x.uff": uff,
    "x.mf4": mdf,
    "x.lvm": lvm,
}
