"""Reads the symbol table of an object file."""

import struct


def undefined_symbols(code: bytes) -> list[str]:
    """The names that a 64-bit ELF or Mach-O object file uses and does not define."""
    if code.startswith(b"\x7fELF\x02\x01"):
        starts = _undefined_in_elf(code)
    elif code.startswith(b"\xcf\xfa\xed\xfe"):
        starts = _undefined_in_mach_o(code)
    else:
        raise ValueError("A kernel must be a 64-bit, little-endian ELF or Mach-O object file.")
    return sorted(code[start : code.index(0, start)].decode() for start in starts)


def _undefined_in_elf(code: bytes) -> list[int]:
    """Where their names start. They are the named symbols that lie in no section."""
    symbol_table = 2
    first, count = struct.unpack_from("<40xQ12xH", code)
    sections = list(struct.iter_unpack("<4xI16xQQI20x", code[first : first + 64 * count]))
    [(start, size, link)] = [section[1:] for section in sections if section[0] == symbol_table]
    _, names, *_ = sections[link]
    symbols = struct.iter_unpack("<I2xH16x", code[start : start + size])
    return [names + name for name, section in symbols if name and not section]


def _undefined_in_mach_o(code: bytes) -> list[int]:
    """Where their names start. They are the symbols that lie in no section."""
    symbol_table = 2
    command = 32
    while (header := struct.unpack_from("<II", code, command))[0] != symbol_table:
        command += header[1]
    start, count, names = struct.unpack_from("<8xIII", code, command)
    symbols = struct.iter_unpack("<IxB10x", code[start : start + 16 * count])
    return [names + name for name, section in symbols if not section]
