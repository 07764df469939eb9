"""The reviewer's queue, and what helps to work through it."""
