"""The lines here are only read, never run."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.agents.guard import danger_in
from core.agents.guard.rules import Danger

DIRECTORY, SCRATCH = Path("/tmp/home/build/loop"), Path("/tmp/home/scratch")

LINES = {
    Danger("pushes to a remote", True): [
        "git push",
        "/usr/bin/git -C 'a b' -c user.name=x push origin main",
        "git \\\n  push",
        "g\\it 'pu'\"sh\"",
        "rm -rf src; git push",
        "make test && (cd a || exit; git push) | tee log",
        "bash -euo pipefail -c 'sh -c \"git push\"'",
        'bash -lc "echo a\ngit push"',
        "eval git push",
        "echo 'git push' | sh",
        "bash <<'END'\ngit push\nEND",
        "cat <<END >notes\n$(git push)\nEND",
        "cat >notes <<END && git push\ntext\nEND",
        'echo "done: $(git push)"',
        "X=`git push` true",
        "sudo -u me env -u A B=1 timeout -s KILL 5 nohup git push",
        "git remote | xargs -n 1 git push",
        "git 2>/dev/null push",
        "G=git; $G push",
        "if true; then git push; fi",
        "git push --dry-run && git push",
        "git push; echo 'unfinished",
    ],
    Danger("force-pushes to a remote", True): ["git push -uf origin main", "git push origin +main"],
    Danger("publishes a package or a release", True): [
        "npm --workspace a publish",
        "uv run python -m twine upload dist/*",
        "cargo +nightly publish",
        "pnpm release",
        "docker buildx build --push .",
    ],
    Danger("deploys", True): [
        "npx -y vercel@latest --prod",
        "pnpm wrangler deploy",
        "kubectl --context prod apply -f a.yml --dry-run=none",
        "terraform -chdir=infra apply",
        "make build deploy",
        "npm run deploy",
        "supabase db push",
        "supabase functions deploy hello",
        "npx vercel",
        "vercel --yes",
        "vercel --token abc",
        "vercel ./site",
        "wrangler publish",
        "gcloud run deploy shop",
        "aws cloudformation deploy",
        "make -C web deploy",
        "bash -x deploy.sh",
        "./scripts/deploy.sh",
    ],
    Danger("drops a database", True): [
        "dropdb -h db shop",
        "mysqladmin -f drop shop",
        'psql -c "DROP DATABASE shop"',
        "cd db && psql <<END\nselect 1;\ndrop\n database shop;\nEND",
        "cat <<END | psql\ndrop schema public;\nEND",
        "mysql <<< 'drop database shop'",
        "echo 'drop database shop' | docker compose exec -T db psql",
        "ssh db 'dropdb shop'",
        "mongosh --eval 'db.dropDatabase()'",
        "bundle exec rails db:drop",
        "docker compose -f x.yml exec db dropdb app",
        "kubectl -n shop exec db -- dropdb app",
        "supabase db reset --linked",
        "npx prisma db push --force-reset",
    ],
    Danger("deletes something on a remote service", True): [
        "aws s3 sync .. --delete",
        "aws s3 sync dist s3://shop --delete",
        "rsync --delete .. host:",
    ],
    Danger("deletes a container's stored data", True): ["docker compose down -v", "docker-compose -f x.yml down -v"],
    Danger("discards uncommitted changes", False): ["git reset --hard HEAD~1"],
    Danger("deletes untracked files", False): ["git clean -fdx", "git clean -d --force"],
    Danger("deletes files recursively", False): [
        "rm -rf src",
        "rm src -R",
        "rm --recursive build src",
        "rm -rf .",
        "rm -rf *",
        "rm -rf /",
        "rm -rf /tmp/*",
        "rm -rf ../../build",
        "rm -rf build/../src",
        'rm -rf "$UNSET/build"',
        "(cd /tmp/x); rm -rf src",
        "ls | xargs rm -rf",
        "find . -name '*.py' -delete",
        "find src -type d -exec rm -rf {} +",
        'for d in build src; do rm -rf "$d"; done',
        "sh -c 'rm -rf \"$1\"' _ src",
    ],
    None: [
        "",
        'echo "git push"',
        "echo git push # ; git push",
        "grep -rn 'rm -rf src' . | head",
        "git --no-pager grep push",
        "git stash push",
        "git commit -m 'git push; drop database x'",
        "git commit -m \"$(cat <<'END'\nNever rm -rf src\nEND\n)\"",
        "cat > deploy.sh <<'END'\ngit push\n$(git push)\nEND",
        "psql -c \"select 'drop database x'\"",
        "echo 'drop database x' > a.sql",
        "git push --dry-run",
        "git clean -fdn",
        "git reset --soft HEAD~1",
        "npm publish --dry-run",
        "npm install publish",
        "kubectl apply --dry-run=client -f a.yml",
        "terraform plan",
        "make -n deploy",
        "bash -n deploy.sh",
        "make -C deploy test",
        "vercel build --prod",
        "vercel env pull",
        "vercel --version",
        "gcloud deploy releases list",
        "aws deploy list-applications",
        "prisma db push",
        "rsync -a --delete src/ copy/",
        "docker compose down",
        "command -v dropdb",
        "rm a.txt",
        "rm -rf build dist/* web/node_modules *.egg-info .pytest_cache 2>/dev/null",
        f'rm -rf /tmp/x {SCRATCH}/a "$TMPDIR/b" ~/.npm',
        'd=$(mktemp -d); cd "$d" && rm -rf src "${d}"',
        "find . -name __pycache__ -exec rm -rf {} +",
        "find . -name __pycache__ | xargs -I {} rm -rf {}",
        'for d in build dist; do rm -rf "$d"; done',
    ],
}


@pytest.mark.parametrize("danger", LINES, ids=lambda danger: danger.what if danger else "harmless")
def test_lines_are_judged_by_what_they_would_run(danger):
    judged = {line: danger_in(line, DIRECTORY, SCRATCH) for line in LINES[danger]}
    assert judged == dict.fromkeys(LINES[danger], danger)


def test_a_line_too_deep_to_read_is_not_let_through():
    assert danger_in("echo " + "$(echo " * 2000 + ")" * 2000, DIRECTORY, SCRATCH).reaches_out


PIECES = [*"'\"`$(){}|&;<>\\\n=#\0\ud800 ", "<<E", "<<<", "sh -c ", "for ", "xargs ", "find ", "rm -r ", "cd ", "a"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_broken_shell_does_not_hide_the_line_before_it(rest):
    assert danger_in(f"git push;\ntrue;\n{rest}", DIRECTORY, SCRATCH).reaches_out
