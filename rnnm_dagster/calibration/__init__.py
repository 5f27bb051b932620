"""From a few holdouts to a calibrated lift, money and the next experiment. Pure functions of frames."""
