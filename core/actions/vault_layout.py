"""The names by which a vault is run. No action touches them, and no task reads them."""

FOLDERS = ("Needs_Action", "Work", "Plans", "Pending_Approval", "Approved", "Rejected", "Done", "Failed", "Logs")
FILES = ("Dashboard.md", "ralph_loop_config.json", "STOP")
