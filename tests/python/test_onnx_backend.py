"""The onnx package's own test cases, and the page that counts them."""

import onnx_backend


def test_every_claimed_node_case_passes():
    assert onnx_backend.failures(onnx_backend.node_cases()) == {}


def test_the_page_lists_the_table():
    # To rewrite the page: python tests/python/onnx_backend.py
    all_passed = onnx_backend.updated_page(len(onnx_backend.node_cases()))
    assert onnx_backend.PAGE.read_text() == all_passed
