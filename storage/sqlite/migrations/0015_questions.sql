-- `question` is a copy of the message's own, there to be searched. `has_buttons` is 1 while a question shows them.
ALTER TABLE outbox ADD COLUMN question TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN has_buttons INTEGER NOT NULL DEFAULT 0;

-- Until now, only its buttons said which pause or offer a message was about.
UPDATE outbox SET question = coalesce(json_extract(message, '$.buttons[0].target'), '')
WHERE iif(json_valid(message), role = 'pause' OR json_extract(message, '$.buttons[0].command') = '/run', 0);
UPDATE outbox SET
    message = json_set(message, '$.question', question),
    has_buttons = state = 'new' OR loop IN (SELECT id FROM loops WHERE state = 'paused')
WHERE question != '';

CREATE INDEX outbox_questions ON outbox (chat, id) WHERE question != '';
CREATE INDEX outbox_buttons ON outbox (chat) WHERE has_buttons;
