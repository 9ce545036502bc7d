# Copy .env.example to .env, give it the bot token, your user id and a model, then: docker compose up -d
services:
  ralphbot:
    build: .
    env_file: .env
    environment:
      # These win over .env, whose folders are the host's.
      RALPH_HOME: /data
      RALPH_WORKSPACE: /workspace
    volumes:
      - data:/data
      - workspace:/workspace
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  data:
  workspace:
