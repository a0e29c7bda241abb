"""From takes to what leaves the lab: aligned video, labelling projects, clips, hand-overs and reports."""
