"""Hopper's barrier objects, bulk copies and products. They are few and large, so each cube's run one by one."""
