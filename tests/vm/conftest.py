"""Boots each guest once. With CUBIND_TEST_KEEP=1 it stays up, and the next run uses it."""

import os

import pytest
from support.guest import BOARDS, Guest

GUESTS = os.environ.get("CUBIND_TEST_GUESTS", " ".join(BOARDS)).split()


@pytest.fixture(scope="session", params=GUESTS)
def guest(request):
    guest, keep = Guest(request.param), os.environ.get("CUBIND_TEST_KEEP")
    if not keep:
        request.addfinalizer(guest.close)
    if keep and guest.boot_id():
        guest.copy(f"{guest.gather()}/", "guest:/src")
    else:
        guest.boot()
    return guest
