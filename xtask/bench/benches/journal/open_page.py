"""Prints the seconds that a page takes to open and to search, in a new browser each round."""

import json
import sys
from pathlib import Path

from browser import opened

# The first frame after the load has the rows in it, and is on the screen when the second begins.
MEASURE = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    const painted = () => frame().then(frame).then(() => performance.now() / 1000);
    const opened = await painted();
    const search = document.getElementById("search");
    search.value = "volume 3, page 0003001";
    search.dispatchEvent(new Event("input"));
    return [opened, (await painted()) - opened];
}"""

times = []
for _ in range(int(sys.argv[2])):
    with opened(Path(sys.argv[1])) as page:
        times.append(page.evaluate(MEASURE))
        assert page.get_by_role("treeitem").count() == 2
print(json.dumps(times))
