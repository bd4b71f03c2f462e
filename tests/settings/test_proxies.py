import pytest

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.credentials import basic
from scrapy_stormlike.settings.proxies import Proxy, read_proxies


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", ":"])
@pytest.mark.parametrize("header", ["", "IP|Port\n", "Our proxies, May 2024\n\nhost|port\n"])
def test_hosts_and_ports(separator, header):
    text = f"{header}192.0.2.1|3128\n\nB.test|80\n".replace("|", separator)
    assert [p.url for p in read_proxies(text, "f")] == ["http://192.0.2.1:3128", "http://b.test:80"]


@pytest.mark.parametrize(
    "text",
    [
        "a.test:1:me:p@s,s:/#",
        "http://a.test:1:me:p@s,s:/#",
        "me:p%40s,s:%2F%23@a.test:1",
        '"http://me:p%40s,s:%2F%23@a.test:1"',
        "a.test\t1\tme\tp@s,s:/#\t\t",
        '"a.test","1","me","p@s,s:/#"\n,,,',
        "a.test 1  me p@s,s:/#",
        "a.test;1;HTTP;me;p@s,s:/#",
        "Country;Username;Password;IP Address;Port;Protocol\nNL;me;p@s,s:/#;a.test;1;HTTP",
    ],
)
def test_logins(text):
    assert read_proxies(text, "f") == [Proxy("http://a.test:1", basic(b"me", b"p@s,s:/#"))]


@pytest.mark.parametrize(
    "text",
    [
        "a.test,1,hunter2",
        "a.test,1,socks5,hunter2",
        "a.test:1:hunter2",
        "a.test,b.test",
        "Total,80",
    ],
)
def test_unclear_columns_are_refused(text):
    with pytest.raises(ConfigError, match="f, line 1: ") as error:
        read_proxies(text, "f")
    assert "hunter2" not in str(error.value)
