"""A Zarr store for writing, whose scratch names are short."""

import asyncio

from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore

from napari_fpm.core.files import atomically


class DraftStore(LocalStore):
    """zarr's own store adds 41 characters to each file's name while it writes, which Windows may have no room for."""

    def set_sync(self, key: str, value: Buffer) -> None:
        with atomically(self.root / key) as file:
            file.write(value.as_buffer_like())

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(self.set_sync, key, value)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        if not await self.exists(key):
            await self.set(key, value)
