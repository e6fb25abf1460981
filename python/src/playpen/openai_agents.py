"""For the OpenAI Agents SDK: `RunConfig(sandbox=SandboxRunConfig(client=Client()))`."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Literal

from ._adapter import missing
from ._remote import Remote, RemoteSettings

try:
    from agents.sandbox import Manifest
    from agents.sandbox.session import BaseSandboxClient, BaseSandboxClientOptions, SandboxSession, SandboxSessionState
    from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot

    from ._openai_session import ONE_USER, Session, State
except ImportError as e:
    raise missing(__name__, "openai-agents>=0.30") from e

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Client", "Options"]


class Options(BaseSandboxClientOptions):
    """What may differ from one session to the next. All other settings are the client's."""

    type: Literal["playpen"] = "playpen"
    exposed_ports: tuple[int, ...] = ()


class Client(BaseSandboxClient[Options | None]):
    """Gives each session a workspace of its own, which the SDK removes when the run ends.

    With `source` or `name`, all its sessions share one workspace, which outlasts them for `playpen diff`.
    """

    backend_id = "playpen"
    supports_default_options = True

    def __init__(self, **settings: Unpack[RemoteSettings]) -> None:
        # The session asks by itself, so that it can leave out the commands that only set a workspace up.
        self._approve = settings.pop("approve", None)
        self._settings = settings
        remote = Remote("openai-agents", writable_root=True, **settings)  # This also checks the settings.
        is_shared = settings.get("source") is not None or settings.get("name") is not None
        self._shared = remote if is_shared else None

    @property
    def name(self) -> str | None:
        """The name of the workspace that its sessions share, if they do."""
        return self._shared.name if self._shared else None

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: Options | None = None,
    ) -> SandboxSession:
        if not isinstance(options, Options | None):
            kind = type(options).__name__
            raise TypeError(f"{kind} is for another client; give playpen.openai_agents.Options, or no options")
        session_id = uuid.uuid4()
        state = State(
            session_id=session_id,
            workspace=self.name or _own_name(session_id),
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            exposed_ports=options.exposed_ports if options else (),
        )
        return await self.resume(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Returns a session that will reattach to its workspace, or else restore its snapshot in a new one."""
        if not isinstance(state, State):
            raise TypeError(f"this is the state of a {state.type} session; resume it with that client")
        state.assert_path_grants_rebound()
        _check_manifest(state.manifest)
        # The name is not taken from the state, which could then have any workspace of yours removed.
        own: RemoteSettings = {**self._settings, "name": _own_name(state.session_id)}
        own["env"] = own.get("env") or {}  # With a name and no part of a policy, Remote would only attach.
        remote = self._shared or Remote("openai-agents", writable_root=True, **own)
        if self._shared is None:
            remote.stop_with_python()
        return self._wrap_session(Session(state, remote, self._approve, shared=self._shared is not None))

    async def delete(self, session: SandboxSession) -> SandboxSession:
        if not isinstance(session._inner, Session):
            raise TypeError("this is not a session of Playpen's; delete it with the client that made it")
        await session._inner.remove()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, State)

    async def aclose(self) -> None:
        """Removes the shared workspace, if this client has made it."""
        if self._shared:
            await self._shared.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _own_name(session_id: uuid.UUID) -> str:
    return f"agents-{session_id.hex}"


def _check_manifest(manifest: Manifest) -> None:
    if manifest.users or manifest.groups:
        raise ValueError(ONE_USER)
    if manifest.mount_targets() or any(grant.host_path for grant in manifest.extra_path_grants):
        raise ValueError("a Playpen sandbox mounts nothing; copy the files in, with source= or LocalDir")
