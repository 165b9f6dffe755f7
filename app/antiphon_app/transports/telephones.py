"""Opens the telephone ports that the settings ask for."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from antiphon.errors import ConfigError
from antiphon_app.server.admission import Admission
from antiphon_app.transports.carriers.audiosocket import listen_for_asterisk


@asynccontextmanager
async def telephone_ports(admission: Admission) -> AsyncIterator[None]:
    """With several workers, the first has them."""
    settings, is_first = admission.settings, not (admission.team and admission.team.number)
    async with AsyncExitStack() as stack:
        if is_first and settings.audiosocket.port:
            await stack.enter_async_context(listen_for_asterisk(admission))
        if is_first and settings.sip.port:
            try:
                from antiphon_app.transports.sip.agent import sip_agent
            except ImportError:
                raise ConfigError("sip.port needs the sip extra; pip install '.[sip]' in the clone") from None
            admission.dial = (await stack.enter_async_context(sip_agent(admission))).dial
        yield
