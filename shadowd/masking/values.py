"""What a value is, going by its looks: random, words, code, or a stand-in for a secret."""

from itertools import pairwise

# Each letter, then those that commonly follow it in English and in identifiers.
_FOLLOWERS = """
    abcdfgiklmnprstuvwxy baceijlorsuy cacehiklmorstuy dadeilnoprstu eabcdefgiklmnopqrstvwxy
    faefilorstu gaeghilnorsu haeiortu iabcdefglmnoprstvxz jaeosu kaeils lacdeilnopstuy mabdeimopsuy
    nacdefgiklnopstuv oabcdfgiklmnoprstuvw padefhiloprstuy qu rabcdefgiklmnoprstuvy
    sacdefghiklmnopqstuwy tabcdefhilmnoprstuwy uabcdefgilmnoprst vaeio waehinors xaceipt yeinopst ze
"""
_COMMON_PAIRS = frozenset((row[0], after) for row in _FOLLOWERS.split() for after in row[1:])


def is_unpronounceable(letters: str) -> bool:
    """Over half of the pairs in random letters are rare ones. In joined words, few are."""
    rare = sum(pair not in _COMMON_PAIRS for pair in pairwise(letters.lower()))
    return rare > (len(letters) - 1) * 0.3
