/** The switches of extension/schema/sidebar.json. All are on by default. */
import type { ISettingRegistry } from '@jupyterlab/settingregistry';
import { Signal } from '@lumino/signaling';

export type Switch = 'shapeHints' | 'followCursor';

export class Settings {
  readonly changed = new Signal<this, void>(this);
  private stored: ISettingRegistry.ISettings | undefined;

  async load(registry: ISettingRegistry, pluginId: string): Promise<void> {
    this.stored = await registry.load(pluginId);
    this.stored.changed.connect(() => {
      this.changed.emit();
    });
    this.changed.emit();
  }

  get(name: Switch): boolean {
    return this.stored?.composite[name] !== false;
  }

  async toggle(name: Switch): Promise<void> {
    await this.stored?.set(name, !this.get(name));
  }
}
