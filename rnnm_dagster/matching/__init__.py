"""Matching treated customers to similar untreated ones. Pure: arrays and frames in, frozen results out."""
