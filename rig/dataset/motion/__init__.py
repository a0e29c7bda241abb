"""3D paths of keypoints that a pose model found in each view, and measures of their motion."""
