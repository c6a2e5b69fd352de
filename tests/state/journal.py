"""Looks into the recorded files of daemon/service/state_file.c."""

import base64
import struct
import zlib

HEADER = struct.Struct("8sI4x256s")
RECORD = struct.Struct("4xIQ8x")


def count_change_records(files):
    """For each state's name, how many records of changes follow its whole record."""
    counts = {}
    for file in files:
        data = zlib.decompress(base64.b64decode(file["contents"]))
        if not data.startswith(b"cntrstat"):
            continue
        _, current, name = HEADER.unpack_from(data)
        offset, count = current and (RECORD.unpack_from(data, current)[0] or current), 0
        while offset < current:
            size = RECORD.unpack_from(data, offset)[1]
            offset += RECORD.size + size + -size % 8
            count += 1
        counts[name.rstrip(b"\0").decode()] = count
    return counts
