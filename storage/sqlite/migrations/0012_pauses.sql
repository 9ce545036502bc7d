CREATE INDEX outbox_pauses ON outbox (chat, loop) WHERE role = 'pause';
