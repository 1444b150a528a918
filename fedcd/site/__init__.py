"""A site's gate: its policy, the release of answers, masks, the audit log and the ledger."""
