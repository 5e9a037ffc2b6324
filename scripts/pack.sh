#!/usr/bin/env bash
# Pack stackspark and its locked dependencies, without pyspark, for `spark-submit --archives`.
#
#   scripts/pack.sh [dist/stackspark.tar.gz]
#
# Run it on the workers' operating system. They need the same minor version of Python, and nothing else.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
archive=${1:-$root/dist/stackspark.tar.gz}
python=$root/.venv/bin/python
uv=$(command -v uv || echo "$root/.cache/uv/bin/uv")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

mkdir -p "$(dirname "$archive")" "$stage/packed/bin"
"$uv" export --project "$root" --quiet --frozen --no-dev --no-emit-project --no-hashes \
  --no-emit-package pyspark --no-emit-package py4j --output-file "$stage/requirements.txt"
"$uv" pip install --quiet --no-config --python "$python" --target "$stage/packed/lib" --no-deps \
  --link-mode copy --reinstall-package stackspark --requirement "$stage/requirements.txt" "$root"
find "$stage/packed/lib" -type d -name tests -not -path '*/numpy/*' -prune -exec rm -rf {} +
rm -rf "$stage/packed/lib/pyarrow/include"

cat > "$stage/packed/bin/python" <<LAUNCHER
#!/bin/sh
# The machine's own Python, with the packages of this archive.
PYTHONPATH="\${PYTHONPATH:+\$PYTHONPATH:}\$(cd "\$(dirname "\$0")/../lib" && pwd)"
export PYTHONPATH
exec "\${STACKSPARK_PYTHON:-$("$python" -c 'import sys; print("python%d.%d" % sys.version_info[:2])')}" -s "\$@"
LAUNCHER
chmod +x "$stage/packed/bin/python"

# Ship bytecode and compiled kernels. Both are tied to their source's time, of which tar keeps whole seconds.
find "$stage/packed/lib/stackspark" -name '*.py' -exec touch -t 202501010000 {} +
"$python" -m compileall -q -j 0 "$stage/packed/lib" > /dev/null || true
(cd "$stage" && STACKSPARK_PYTHON=$python packed/bin/python -m stackspark.ensemble.warm_up)

# Only from a gzipped tar does Spark keep the launcher executable.
tar -cf - -C "$stage/packed" bin lib | gzip -1 > "$archive"
echo "$archive"
