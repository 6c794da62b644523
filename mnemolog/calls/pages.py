"""Pages. These reads see every acknowledged write; links follow once a page is embedded."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from mnemolog.calls.access import given
from mnemolog.calls.call import call
from mnemolog.calls.requesting import Requesting
from mnemolog.projections import revisions
from mnemolog.projections.pages.library import Library, Page, as_written
from mnemolog.projections.pages.revision import (
    PAGE,
    check_name,
    check_owner,
    check_page,
    name_key,
    page_id,
    pages_stream,
)
from mnemolog.projections.revisions import Expected, check_version
from mnemolog.retention.requests import Asked
from mnemolog.retention.scopes import DeletionScope
from mnemolog.streams import times
from mnemolog.streams.errors import Conflict, NotFound
from mnemolog.streams.pseudonyms import Origin, random_id
from mnemolog.streams.records import Record
from mnemolog.streams.times import When, to_instant
from mnemolog.streams.values import Name


class PageCalls(Requesting):
    @call("write", key="user", also=[given("shared", "share")])
    async def write_page(
        self,
        name: Name,
        text: str,
        *,
        user: Name | None = None,
        shared: bool = False,
        expected_version: Expected = None,
        overwrite: bool = False,
        agent: Name | None = None,
        thread: Name | None = None,
        written_at: When | None = None,
    ) -> Page:
        """Write a whole Markdown page, a user's or a shared one.

        To change a page, give the `expected_version` that you read; if another write came first,
        this raises Conflict. `overwrite` replaces whatever is there. A page that was
        `written_at` a time before an erasure that covers it is refused with NotFound.
        """
        check_owner(user, shared)
        check_page(name, text)

        def decide(standing: Record | None) -> Mapping[str, Any]:
            check_version("page", standing, expected_version)
            if standing is None:
                return {
                    "name": name,
                    "text": text,
                    "user": user,
                    "tenant": self._pseudonyms.tenant_name,
                }
            if expected_version is None and not overwrite and standing.body["text"] != text:
                raise Conflict("the page exists; read it, and give its version as expected_version")
            return standing.body | {"text": text}

        origin = self._page_origin(name, user, agent, thread)
        if written_at is not None:
            origin = origin.replace(since=to_instant(written_at))
        record = await self._revise_page(user, [origin], decide)
        assert record is not None
        return as_written(record)

    @call("write", key="user", also=[given("shared", "share")])
    async def delete_page(
        self,
        name: Name,
        *,
        user: Name | None = None,
        shared: bool = False,
        expected_version: Expected = None,
    ) -> None:
        """Take a page out of use. Its revisions stay in `history`; `forget(id=...)` erases them."""
        check_owner(user, shared)

        def decide(standing: Record | None) -> None:
            if standing is None:
                raise NotFound("no page has that name")
            check_version("page", standing, expected_version)

        await self._revise_page(user, [self._page_origin(name, user)], decide)

    @call("write", key="user", also=[given("shared", "share")])
    async def rename_page(
        self, name: Name, new_name: Name, *, user: Name | None = None, shared: bool = False
    ) -> Page:
        """Move a page to a name that is free. It gets a new id, and the old one is erased."""
        check_owner(user, shared)
        check_name(new_name)
        old = (await Library.open(await self._home.snapshot(), self._pseudonyms, user)).find(name)
        if old is None or old.body["user"] != user:
            raise NotFound("no page has that name")
        in_place = name_key(old.body["name"]) == name_key(new_name)

        def decide(standing: Record | None) -> Mapping[str, Any]:
            if in_place:
                check_version("page", standing, old.identity)
            elif standing:
                raise Conflict("a page with the new name exists")
            return old.body | {"name": new_name}

        inherited = old.origins if in_place else [self._moved(origin) for origin in old.origins]
        origins = [self._page_origin(new_name, user), *inherited]
        record = await self._revise_page(user, origins, decide)
        assert record is not None
        if not in_place:  # second, so that a failure leaves two copies rather than none
            await self._vacate(old)
        return as_written(record)

    @call("read", key="user")
    async def read_pages(
        self,
        names: Annotated[list[Name], Field(max_length=10_000)],
        *,
        user: Name | None = None,
        linked: bool = False,
    ) -> list[Page]:
        """The pages with these names or ids that exist, and with `linked` those that they link to.

        A name means the user's page, or else the shared one.
        """
        library = await Library.open(await self._home.snapshot(), self._pseudonyms, user)
        found = [record for name in names if (record := library.find(name))]
        if linked:
            found += [library.standing[other.id] for r in found for other in library.linked(r)]
        return [library.page(record) for record in dict.fromkeys(found)]

    @call("read", key="user")
    async def pages(self, *, user: Name | None = None, organised: bool = True) -> list[Page]:
        """A user's pages and the shared ones, by name.

        With `organised=False` they have only what their authors wrote, which is quicker.
        """
        library = await Library.open(await self._home.snapshot(), self._pseudonyms, user)
        found = map(library.page if organised else as_written, library.standing.values())
        return sorted(found, key=lambda page: page.name)

    def _page_origin(
        self, name: str, user: str | None, agent: str | None = None, thread: str | None = None
    ) -> Origin:
        id = page_id(self._pseudonyms, user, name)
        return self._pseudonyms.origin(id, id=id, user=user, agent=agent, thread=thread)

    def _moved(self, origin: Origin) -> Origin:
        """Still of its user, agent and thread, and out of reach of the old id's erasure."""
        id = self._pseudonyms("id", origin.ref)
        others = tuple(mark for mark in origin.others if mark != id)
        return origin.replace(ref=self._pseudonyms("renamed", origin.ref), others=others)

    async def _vacate(self, old: Record) -> None:
        """Revisions left under the old name would outlive an erasure of the new id."""
        user = old.body["user"]
        # Dated before the deletion, so that it spares a page which takes the name next.
        at = max(times.now(), old.recorded_at)
        await self.delete_page(
            old.body["name"], user=user, shared=user is None, expected_version=old.identity
        )
        scope = DeletionScope(tenant=self._pseudonyms.tenant_name, id=old.slot, user=user)
        await self._record_erasure(await self._prepared(Asked(random_id(), scope, at=at)))

    async def _revise_page(
        self,
        user: str | None,
        origins: Sequence[Origin],
        decide: Callable[[Record | None], Mapping[str, Any] | None],
    ) -> Record | None:
        owner = self._pseudonyms.owner(user)
        stream = pages_stream(self._pseudonyms, owner)
        return await revisions.revise(self._home, PAGE, stream, owner, origins, decide)
