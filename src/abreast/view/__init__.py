"""Watching a policy, a motion clip or a dump: in a browser, or as a video."""

from abreast.view.players import ClipPlayer, DumpPlayer, Player, PolicyPlayer, record

__all__ = ["ClipPlayer", "DumpPlayer", "Player", "PolicyPlayer", "record"]
