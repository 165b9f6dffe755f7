import random

import pytest

from antiphon.speak.text import Chunker


@pytest.mark.parametrize("language", ["zh", "en"])
@pytest.mark.parametrize(
    "cut",
    [
        "年假怎么申请？|请登录HR系统，填写申请表，|然后提交。",
        "好的，我帮你查一下，|请稍等。",
        "今天天气真的很好,|我们去公园吧.|走吧!|好",
        "会议在下午3：30开始，|别迟到。",
        "这件事说来话长……|以后再讲。",
        "办法只有这么一个——|等。",
        "他写了《你好，再见！》|很好看。",
        "我本来想今天就去公司申请|但是系统还没有开放。",
        "这个版本是2.5版，|价格是1,200元。",
        "请打开你的 Google Chrome 浏览器，|再登录。",
    ],
)
def test_chinese_is_cut_where_a_speaker_would_pause(chunks_of, cut, language):
    assert [chunk.written for chunk in chunks_of(cut.replace("|", ""), language=language)] == cut.split("|")


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("你有15天年假", "你有十五天年假"),
        ("共110人和10010元", "共一百一十人和一万零一十元"),
        ("共100000人", "共十万人"),
        ("共1,200,305元", "共一百二十万零三百零五元"),
        ("第2天有2个会", "第二天有两个会"),
        ("2月2日花了2000元", "二月二日花了两千元"),
        ("2024年03月5日", "二零二四年三月五日"),
        ("截止2024-03-15", "截止二零二四年三月十五日"),
        ("时间9:05-14:00", "时间九点零五分到十四点"),
        ("下午2：30", "下午两点三十分"),
        ("涨了12.5%", "涨了百分之十二点五"),
        ("约10%-20%", "约百分之十到二十"),
        ("要3~5天", "要三到五天"),
        ("只要¥99.5元", "只要九十九点五元"),
        ("融资$3万", "融资三万美元"),
        ("气温-5℃", "气温零下五摄氏度"),
        ("跑了5km", "跑了五公里"),
        ("用了2/3", "用了三分之二"),
        ("比分3:1", "比分三比一"),
        ("算5-3=2", "算五减三等于二"),
        ("算3 * 4", "算三乘四"),
        ("手机13812345678", "手机幺三八幺二三四五六七八"),
        ("请拨打110", "请拨打幺幺零"),
        ("验证码是4021", "验证码是四零二一"),
        ("用MP3或iPhone 15", "用 MP3 或iPhone 十五"),
        ("版本3.11.7", "版本三点一一点七"),
        ("ＡＢＣ公司１２人", "ABC 公司十二人"),
        ("42", "四十二"),
        ("**好的**（笑）😀", "好的"),
        ("1、登录", "登录"),
        ("It costs only $5.", "It costs only 5 dollars."),
    ],
)
def test_digits_and_symbols_are_said_in_mandarin(chunks_of, written, spoken):
    assert "".join(chunk.spoken for chunk in chunks_of(written, language="zh-CN")) == spoken


def test_japanese_is_not_given_mandarin_numbers(chunks_of):
    assert chunks_of("2個あります", language="ja")[0].spoken == "2個あります"


def test_what_was_heard_is_counted_in_written_characters(chunks_of):
    (chunk,) = chunks_of("你有15天假", language="zh")
    assert [chunk.written_before(offset) for offset in (2, 3, 4, 5)] == ["你有", "你有", "你有15", "你有15天"]


@pytest.mark.parametrize(
    ("held", "flushed"), [("好的，", "好的，"), ("你还有1", "你还有"), ("请登录", "请登录")]
)
def test_a_stalled_writer_is_flushed_without_spaces(held, flushed):
    chunker = Chunker(language="zh")
    assert [chunk.written for chunk in chunker.push(held) + chunker.flush()] == [flushed]


def test_mixed_text_comes_back_whole_and_with_no_digit_left_in_chinese(chunks_of):
    rng = random.Random(3)
    parts = [
        *"好的但是年第号码，。：、%¥-~/:.,",
        "12",
        "2",
        "0",
        "2024",
        "３",
        "٣",
        "9" * 30,
        "km",
        "……",
        "——",
    ]
    for _ in range(300):
        text = "好" + "".join(rng.choices(parts, k=rng.randrange(40))) + "完"
        chunks = chunks_of([text], language="zh")
        assert chunks == chunks_of(text, language="zh")
        assert [c for chunk in chunks for c in chunk.written if c.isalnum()] == [
            c for c in text if c.isalnum()
        ]
        if "km" not in text:
            assert not any(character.isdecimal() for chunk in chunks for character in chunk.spoken), text
