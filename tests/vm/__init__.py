"""Tests that run only in the guest of ./dev vm."""
