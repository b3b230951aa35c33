"""Watching a policy, or a dump: in a browser, or as a video."""

from abreast.view.players import DumpPlayer, Player, PolicyPlayer, record

__all__ = ["DumpPlayer", "Player", "PolicyPlayer", "record"]
