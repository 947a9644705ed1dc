"""A model-free `tool_search` over 5,000 capabilities, once their index is built."""

import random
import statistics
import time

from shadowd.discovery.capabilities import CapabilityCatalog
from shadowd.discovery.search import by_name, by_words
from shadowd.domain.host import Capability, CapabilityKind

CAPABILITIES = 5000
REPEATS = 50
# So few words make each one common, which is the slow case for an inverted index.
WORDS = {
    "english": "open browser page check click form database query table schema deploy cloud "
    "server log error trace test fix code review commit branch file search image chart mail "
    "calendar ticket document translate",
    "chinese": "打开 浏览器 网页 检查 点击 表单 数据库 查询 表格 结构 部署 云端 服务器 日志 错误 "
    "追踪 测试 修复 代码 审查 提交 分支 文件 搜索 图片 图表 邮件 日历 工单 文档 翻译",
}
SEPARATORS = {"english": " ", "chinese": ""}


def measure() -> dict[str, float]:
    """The median milliseconds for a query of 10 words, against descriptions of 30."""
    return {f"{language}_ms": _median_ms(language) for language in WORDS}


def _median_ms(language: str) -> float:
    chance = random.Random(0)

    def phrase(length: int) -> str:
        return SEPARATORS[language].join(chance.choices(WORDS[language].split(), k=length))

    catalog = CapabilityCatalog(
        Capability(f"tool:tool_{n}", CapabilityKind.TOOL, phrase(30)) for n in range(CAPABILITIES)
    )
    catalog.rank(phrase(1))
    times = []
    for query in [phrase(10) for _ in range(REPEATS)]:
        began = time.perf_counter()
        found = by_name(catalog, query) or by_words(catalog, query)
        times.append((time.perf_counter() - began) * 1000)
        if not found.matches:
            raise RuntimeError(f"nothing matched {query!r}")
    return statistics.median(times)


if __name__ == "__main__":
    print(measure())
