ALTER TABLE loops ADD COLUMN due_at REAL;
CREATE INDEX loops_due ON loops (due_at) WHERE due_at IS NOT NULL;
