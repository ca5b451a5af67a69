"""A command's words, as a program on this system receives them."""

import ctypes
import os
import shlex


def words_of(command):
    if os.name != "nt":
        return shlex.split(command)
    if not command:  # for which Windows would give the running program's name
        return []
    split, count = ctypes.windll.shell32.CommandLineToArgvW, ctypes.c_int()
    split.restype = ctypes.POINTER(ctypes.c_wchar_p)
    return split(command, ctypes.byref(count))[: count.value]
