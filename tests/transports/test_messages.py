import socket
import threading

import numpy as np
import pytest

from abreast.worker import messages


def random_message(rng):
    text = "".join(map(chr, rng.integers(0, 0x2FFF, rng.integers(20))))
    arrays = {
        text + dtype: (99 * rng.random(rng.integers(0, 4, rng.integers(4)))).astype(dtype).T
        for dtype in rng.choice(["<f4", ">f8", "<i8", "|u1", "|b1"], rng.integers(4), replace=False).tolist()
    }
    return {"number": int(rng.integers(2**62)), text: [text, None, rng.random()]}, arrays


def as_bytes(message, arrays):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        messages.send(ours, message, arrays)
        return theirs.recv(2**16)


def received(content, pieces=1):
    ours, theirs = socket.socketpair()

    def dribble():
        with ours:
            for piece in np.array_split(np.frombuffer(content, np.uint8), pieces):
                ours.sendall(piece.tobytes())

    threading.Thread(target=dribble).start()
    with theirs:
        return messages.receive(theirs)


@pytest.mark.parametrize("seed", range(30))
def test_a_message_arrives_whole_however_it_is_cut_up_or_else_not_at_all(seed):
    message, arrays = random_message(rng := np.random.default_rng(seed))
    content = as_bytes(message, arrays)
    got, its_arrays = received(content, rng.integers(1, 40))
    assert got == message and its_arrays.keys() == arrays.keys()
    for name, values in arrays.items():
        np.testing.assert_array_equal(its_arrays[name], values, strict=True)
    with pytest.raises(EOFError):
        received(content[: rng.integers(len(content))])
